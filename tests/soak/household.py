"""One round of the soak: a chatter, four donors and an origin, and what must hold for them."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from app.chat.history import Entry, Outcome, marked_suspect
from app.control import commands
from app.errors import PotluckError
from app.messages.client import SUSPECT_CODES
from app.messages.common import CommonCode
from app.schema.requests import RunOptions, Sampling
from tests.soak.machine import ALWAYS, Machine
from tests.support.conversations import text
from tests.support.nodes import Heard

TOKENS, DONORS = 24, 4
HANG_S = 300  # more than a pause
_WEIGHTS = {"kill": 1, "freeze": 3, "partition": 3, "drop": 2, "full_disk": 2, "rot": 2, "lie": 1}
_LONG_SHARE, _LONG_S = 0.04, (5.5, 9)  # of the faults, and long enough for a donor to be given up


class Household:
    def __init__(self, lab, folder, model, split, percent, seed):
        self._chance, self._root, self.counts = random.Random(seed), model.root, Counter()
        self._split, self._percent = split, percent
        self.origin, *self.donors = (Machine(lab, folder / f"pc{n}", n, model) for n in range(1 + DONORS))
        self.chatter = Machine(lab, folder / "chatter", 0)
        self.origin.start([], (model.root, 0))
        size = self.origin.call(commands.ListModels()).models[0].bytes
        for index, donor in enumerate(self.donors):
            ram = int(size * self._chance.choice([0.9, 3]))
            donor.start([self.origin, *self.donors[:index]], (model.root, ram))
        self.chatter.start([self.origin, *self.donors])
        self._everybody = [self.origin, *self.donors, self.chatter]
        self._keys = {it: it.call(commands.GetStatus()).key for it in self._everybody}
        for machine in self._everybody:
            machine.call(commands.Configure({"upload_limit": 10**9 + machine.number}))
        self._chunks = {it: it.kept_chunks() for it in (self.origin, *self.donors)}
        self._expected = {}
        self._unmarked = []  # wrong replies, as the window would save them
        self._pardoned_at = Counter()  # how many lies each donor had told by then

    def _command(self, prompt, options):
        return commands.Chat(self._root, prompt, Sampling(seed=1), TOKENS, options, takes_back=True)

    def _draw_prompt(self):
        """Conversations that share a beginning, grow and are edited, so that caches are used again."""
        chat, turns = self._chance.randrange(3), self._chance.randrange(4)
        prompt = text("system", 40) + "".join(text((chat, turn), 12) for turn in range(turns + 1))
        if prompt not in self._expected:
            self._expected[prompt] = self.origin.call(self._command(prompt, RunOptions("local", threads=1)))
        return prompt, self._chance.choice(["", str(chat)])

    def _draw_faults(self, count):
        chance, faults = self._chance, {}
        while len(faults) < count:
            (kind,) = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            victims = {
                "lie": [it for it in self.donors if it.number % 2 or self._split == "layers"],
                "rot": [*self.donors, self.chatter],  # the origin has the last good copy
            }.get(kind, [*self.donors, *self._everybody])
            seconds = chance.uniform(*_LONG_S) if chance.random() < _LONG_SHARE else chance.uniform(0, 0.4)
            faults[chance.choice(victims)] = kind, chance.randrange(TOKENS * 2 // 3), seconds, chance.random()
        return faults

    def _suffer(self, victim, kind, seconds, seed):
        if kind != "lie":
            getattr(victim, kind)(random.Random(seed), seconds)
        elif not victim.lies.value:
            # A single lie can pass a spot check of experts, as docs/security.md says.
            may_be_brief = self._split == "layers" or self._percent == 100
            victim.lies.value = 1 if may_be_brief and seed < 0.5 else ALWAYS

    def step(self, count, only=()):
        """One reply, during which so many faults strike."""
        (prompt, chat), faults, heard = self._draw_prompt(), self._draw_faults(count), Heard()
        draft = self._chance.choice(["off", "lookup"])
        options = RunOptions(
            self._split, 0, True, 1, self._percent, draft=draft, only_pcs=only, saved_chat=chat
        )
        progress = threading.Condition()

        def hear(event):
            with progress:
                heard(event)
                progress.notify_all()

        def strike(victim, kind, events, seconds, seed):
            with progress:
                progress.wait_for(lambda: len(heard) >= events or reply.done())
            self.counts["in mid-reply"] += not reply.done()
            self._suffer(victim, kind, seconds, seed)

        pool = ThreadPoolExecutor(1 + count)
        reply = pool.submit(self.chatter.call, self._command(prompt, options), hear)
        reply.add_done_callback(lambda _: hear(None))
        strikes = [pool.submit(strike, victim, *fault) for victim, fault in faults.items()]
        error = reply.exception(HANG_S)
        for each in strikes:
            each.result(HANG_S)
        pool.shutdown()
        self.counts.update(["replies", *(kind for kind, *_ in faults.values())])
        self.counts["faults"] += count
        self._judge(self._expected[prompt], heard, None if error else reply.result(), error)
        self._recover()

    def _judge(self, expected, heard, reply, error):
        self.counts["taken back"] += heard.was_taken_back
        if error:
            assert isinstance(error, PotluckError | OSError), repr(error)
            assert getattr(error, "message", None) and error.message.code is not CommonCode.INTERNAL_ERROR, (
                error
            )
            self.counts["ended early"] += 1
            if expected.text.startswith(heard.text) or error.message.code in SUSPECT_CODES:
                return
            outcome = Outcome("failed", unconfirmed=tuple(self._keys[donor] for donor in self.donors))
        else:
            self.counts["failovers"] += reply.failovers
            assert heard.text == reply.text and reply.finish != "cancelled"
            if reply.logits_sha256 == expected.logits_sha256:
                return
            assert not reply.is_confirmed, "a reply that was checked in full is wrong"
            outcome = Outcome(checked=reply.checked, unconfirmed=tuple(reply.unconfirmed))
        assert any(donor.told.value for donor in self.donors), "a reply is wrong, and nobody has lied"
        self._unmarked.append(Entry("assistant", heard.text, outcome))

    def _recover(self):
        """Marks replies as the window does, lets blocked donors in again, and waits until all have met."""
        status = self.chatter.call(commands.GetStatus())
        entries = [marked_suspect(entry, status.faulty) for entry in self._unmarked]
        self._unmarked = [entry for entry in entries if entry.outcome.checked != "suspect"]
        self.counts["wrong, and marked suspect"] += len(entries) - len(self._unmarked)
        for donor in self.donors:
            if (key := self._keys[donor]) in status.blocked:
                assert donor.told.value > self._pardoned_at[donor], f"blocked: {status.blocked[key]}"
                donor.lies.value, self._pardoned_at[donor] = 0, donor.told.value
                self.chatter.call(commands.Block(key, blocked=False))
                self.counts["liars blocked"] += 1
        deadline = time.monotonic() + HANG_S
        while len(status.peers) <= DONORS or status.blocked:
            assert time.monotonic() < deadline, "the PCs did not find each other again"
            time.sleep(0.3)
            status = self.chatter.call(commands.GetStatus())

    def finish(self):
        """A liar is found when it next computes something, so each gets the chance."""
        for liar in self.donors * 3:
            if liar.lies.value and self._unmarked:
                honest = [self._keys[donor] for donor in self.donors if not donor.lies.value]
                self.step(0, (self._keys[liar], *honest[:2]))
        for entry in self._unmarked:
            assert entry.outcome.checked != "spot-checked", "a wrong reply is left unmarked"
            self.counts["wrong, and called unchecked or interrupted"] += 1
        for machine in self._everybody:
            status = machine.call(commands.GetStatus())
            assert (status.key, status.settings.upload_limit) == (self._keys[machine], 10**9 + machine.number)
            assert machine is self.chatter or not status.blocked, f"blocked: {status.blocked}"
        for machine, chunks in self._chunks.items():
            assert machine.call(commands.VerifyStore()).damaged <= len(machine.rotten)
            assert chunks - machine.kept_chunks() <= machine.rotten, "an undamaged chunk is lost"
