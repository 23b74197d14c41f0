"""A node's requests to take models up together: those that it makes, and those that members send it."""

import threading
import time
from collections.abc import Mapping

from app.errors import PotluckError
from app.jobs import Job, Meter
from app.messages.common import sentences
from app.messages.together import TogetherCode
from app.net.transport.channel import Channel
from app.net.transport.errors import ProtocolError
from app.schema.results import Added
from app.schema.together import JointProgress, PoolRequest
from app.store.manifest import Manifest, as_chunks
from app.swarm.events import StatusChanged
from app.swarm.ingest.add import AddOptions
from app.swarm.peers.protocol import encode
from app.swarm.together import protocol
from app.swarm.together.asker import Asker
from app.swarm.together.ledger import Entry
from app.swarm.together.member import Member
from app.swarm.together.packing import TEXTS
from app.swarm.together.participant import NodeParts, Participant
from app.swarm.together.preparing import prepare
from app.swarm.together.protocol import GetHashes, Hashes, JointRequest, Report, Said, Sync, Unknown
from app.swarm.together.seeding import Seeder

MAX_OPEN_REQUESTS = 8  # from other PCs
PATIENCE_S = 3.0  # of the command, with an obstacle that will not go away by itself
ANSWER_PATIENCE_S = 300.0  # the same, while somebody walks to a PC to answer
_READY_SHOWN_S = 10.0
_IDLE_S = 120.0
_POLL_S = 0.05


class Together:
    def __init__(self, node: NodeParts) -> None:
        self._node, self._registry, self._network = node, node.registry, node.registry.network
        self._lock, self._is_closed = threading.Lock(), False
        self._entries = {entry.request.id: entry for entry in node.ledger.load()}
        self._participants: dict[str, Participant] = {}
        self._seeder = Seeder(node.registry, node.donor, self._seeded)
        self._network.requests.fallback, self._network.requests.together = self._seeder, self
        for entry in list(self._entries.values()):
            if not entry.ended:
                is_own = entry.request.asker == self._network.mesh.identity.key
                self._start(self._asker(entry, {}) if is_own else Member(node, entry))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for participant in self._participants.values():
            participant.stop()

    def _asker(self, entry: Entry, environment: Mapping[str, str]) -> Asker:
        return Asker(self._node, entry, environment, self._seeder.announce)

    def _start(self, participant: Participant) -> None:
        self._entries[participant.request.id] = participant.entry
        self._participants = self._participants | {participant.request.id: participant}
        participant.start()

    def _askers(self) -> list[Asker]:
        return [one for one in self._participants.values() if isinstance(one, Asker)]

    def _members(self) -> list[Member]:
        return [one for one in self._participants.values() if isinstance(one, Member) and not one.entry.ended]

    def _seeded(self) -> list[Manifest]:
        return [
            one.manifest for one in self._askers() if one.manifest and one.is_signed and not one.entry.ended
        ]

    def progress(self) -> list[JointProgress]:
        def is_shown(asker: Asker) -> bool:
            return asker.progress.phase != "ready" or time.monotonic() - asker.ended_at < _READY_SHOWN_S

        return [asker.progress for asker in self._askers() if is_shown(asker)]

    def requests(self) -> list[PoolRequest]:
        return [described for member in self._members() if (described := member.describe())]

    def answer(self, request_id: str, question: str, agrees: bool) -> None:
        if not isinstance(member := self._participants.get(request_id), Member) or member.entry.ended:
            raise PotluckError(TogetherCode.NO_SUCH_REQUEST())
        member.answer(question, agrees)

    def cancel(self, reference: str) -> None:
        """By its id, or else the latest for that source."""
        found = (one for one in reversed(self._askers()) if reference in (one.request.id, one.entry.source))
        if not (asker := next(found, None)):
            raise PotluckError(TogetherCode.NO_SUCH_REQUEST())
        asker.end("withdrawn")
        with self._lock:
            self._participants = {key: one for key, one in self._participants.items() if one is not asker}
        self._network.events.publish(StatusChanged())

    def drop(self, reference: str) -> str | None:
        """Ends the open requests for a model. Returns its root (empty if unknown), or None without any."""
        root, found = self._registry.find(reference), None
        for one in self._participants.values():
            if not one.entry.ended and (reference == one.request.name or (root and root == one.entry.root)):
                found = one.entry.root or ""
                self.cancel(one.request.id) if isinstance(one, Asker) else one.end("withdrawn")
        return found

    def add(self, source: str, options: AddOptions, environment: Mapping[str, str], job: Job) -> Added:
        """Returns when the model can run. If the job is cancelled, the work goes on."""
        if options.keep is not None:
            raise PotluckError(TogetherCode.KEEP_AND_TOGETHER())
        if not self._network.membership.is_private:
            raise PotluckError(TogetherCode.NO_POOL())
        earlier = [entry for entry in list(self._entries.values()) if entry.ended == "finished"]
        request, texts = prepare(self._registry, source, options, earlier, environment, job)
        return self._await(self._ask(request, texts, source, environment, job), job)

    def _ask(
        self,
        request: JointRequest,
        texts: dict[str, bytes],
        source: str,
        environment: Mapping[str, str],
        job: Job,
    ) -> Asker:
        with self._lock:
            if self._is_closed:
                job.cancel()
            job.check()
            for asker in self._askers():
                same = asker.request.origin == request.origin and (
                    request.origin or asker.request.root == request.root
                )
                if same and asker.request.name == request.name:
                    if not asker.entry.ended:
                        asker.variables = environment
                        return asker
                    self._participants = {k: one for k, one in self._participants.items() if one is not asker}
            asker = self._asker(Entry(request, self._next_time(), source), environment)
            with self._registry.store.writing() as writer:
                for path, text in texts.items():
                    asker.journal.note(TEXTS, path, list(map(writer.add, as_chunks([text]))))
            self._node.ledger.save(asker.entry)
            self._start(asker)
        return asker

    def _await(self, asker: Asker, job: Job) -> Added:
        meter, shown, done, working_at = None, None, 0, time.monotonic()
        while (progress := asker.progress).phase != "ready":
            if progress.phase == "failed":
                raise PotluckError(progress.state)
            if progress.phase == "working":
                working_at = time.monotonic()
                if not meter or progress.state != shown:
                    meter, done = Meter(job, progress.state, progress.total, progress.done), progress.done
                if progress.done != done:
                    meter.advance(progress.done - done)
                done = progress.done
            elif time.monotonic() - working_at > (ANSWER_PATIENCE_S if asker.needs_answer else PATIENCE_S):
                if asker.has_begun or asker.needs_answer:
                    raise PotluckError(sentences(progress.state, TogetherCode.GOES_ON()))
                asker.end("failed", progress.state)
            elif asker.needs_answer and progress.state != shown:
                job.notify(progress.state)
            shown = progress.state
            job.sleep(_POLL_S)
        assert asker.manifest
        return Added(asker.request.name, asker.manifest.root, asker.manifest.total_bytes)

    def serve(self, channel: Channel) -> None:
        """Only a member of a private swarm gets an answer, since only it knows the channel's secret."""
        while self._network.membership.is_private and not self._is_closed:
            said = protocol.read(channel.receive(protocol.MAX_SYNC_BYTES, _IDLE_S))
            channel.send(encode(self._reply(said, channel.peer.key)))

    def _reply(self, said: Said, sender: str) -> Said:
        if not isinstance(said, Sync | GetHashes):
            raise ProtocolError("answered what was not asked")
        if isinstance(said, Sync) and said.request and (refusal := self._receive(said.request, sender)):
            return Sync(said.id, (Report(self._network.mesh.identity.key, refusal),))
        if not (participant := self._participants.get(said.id)):
            if (entry := self._entries.get(said.id)) and entry.ended:
                return Sync(said.id, (Report(self._network.mesh.identity.key, entry.ended),))
            return Unknown()
        if isinstance(said, GetHashes):
            return Hashes(participant.hashes())
        participant.talk.hear(sender, said.reports)
        return participant.talk.message()

    def _receive(self, request: JointRequest, sender: str) -> protocol.Refusing | None:
        """A request counts only from its asker's own channel, so nobody else can send it again."""
        if request.asker != sender or not request.is_genuine():
            raise ProtocolError("sent a request that is not its own")
        if request.publisher not in self._registry.trusted_keys():
            return "untrusted"
        if self._node.settings.current.pool_requests == "never":
            return "never"
        with self._lock:
            if request.id in self._entries or self._is_closed:
                return None
            if len(self._members()) >= MAX_OPEN_REQUESTS:
                return "full"
            self._node.ledger.save(entry := Entry(request, self._next_time()))
            self._start(Member(self._node, entry))
        return None

    def _next_time(self) -> float:
        """A request takes precedence over earlier ones, even if the clock has been set back since."""
        earlier = (entry.received_at + 0.001 for entry in list(self._entries.values()))
        return max(self._registry.clock.time(), max(earlier, default=0))
