"""Messages about prompts, templates and tools."""

from app.messages.message import Code


class ChatCode(Code):
    WAITING_FOR_REPLY = "Waiting for another reply to finish."

    EMPTY_PROMPT = "The prompt is empty. Give some text."
    NOTHING_TO_SCORE = "The text has fewer than two tokens, so there is nothing to score."
    TOO_MANY_CHARACTERS = "The text has more than {limit:,} characters. Shorten it."
    TOO_MANY_TOKENS = (
        "The text has {count:,} tokens, and this model takes {limit:,}. Shorten it, or start a new chat."
    )
    FAR_TOO_MANY_TOKENS = (
        "The text has about {count:,} tokens, and this model's context length is {limit:,}. Shorten it."
    )
    TOKEN_OUT_OF_RANGE = "This model's tokens are numbered below {limit:,}. Use its tokenizer."
    TOKEN_WITHOUT_WEIGHTS = "The text has a special token that the model has no weights for. Remove it."

    NO_TEMPLATE = (
        "This model has no chat template. Give it one with `potluck add {model} --chat-template FILE`, "
        "use --raw, or choose an instruct model."
    )
    TEMPLATE_INVALID = (
        "The chat template cannot be read as Jinja ({reason}). "
        "Give another with `potluck add --chat-template`."
    )
    NOT_A_TEMPLATE = (
        "That is not a chat template in Jinja. Give the model's chat_template.jinja or tokenizer_config.json."
    )
    TEMPLATE_LOSES_TEXT = (
        "The model's chat template leaves the messages out of the prompt. "
        "Give another with `potluck add --chat-template`."
    )
    CANNOT_CONTINUE = "The model's chat template does not show a last reply, so it cannot be continued."
    NO_ROOM_TO_CONTINUE = "The reply fills the model's context, so it cannot be continued. Start a new chat."
    NO_THINKING_SWITCH = "This model's chat template has no switch for thinking, so it answers as usual."
    NO_THINKING_LEVELS = "This model's chat template has no levels of thinking, so thinking is simply on."
    THINKING_STAYS_ON = "This model cannot stop thinking, so it thinks as little as it can."
    TEMPLATE_FAILED = "The model's chat template failed: {reason}. Change the messages, or use --raw."
    TEMPLATE_OVER_LIMIT = (
        "The model's chat template needs too much time or memory. Shorten the chat, or use --raw."
    )
    NO_TOOL_FORMAT = (
        "This model's chat template has no tool calls that Potluck can read. "
        "Leave the tools out, or choose another model."
    )
    SCHEMA_TOO_COMPLEX = "The schemas cannot be followed together ({reason}). Simplify them."
    START_BREAKS_SCHEMA = "The message that is to be continued does not fit the schema. Correct its start."
    CONSTRAINT_FAILED = (
        "The reply could not be kept to its schema. Simplify the schema, or try again. {reason}"
    )
    ARGUMENTS_TOO_DEEP = "A tool call's arguments are nested too deeply. Flatten them."

    MALFORMED_CHAT_FILE = "This model's pack is malformed ({reason}). Add the model again."
    UNREADABLE_TOKENIZER = "The model's tokenizer.json cannot be read ({reason}). Get it again."
    TOKENIZER_TOO_LARGE = (
        "The tokenizer has more tokens than the model. Use the one that came with the weights."
    )

    DRAFTER_HAS_OTHER_TOKENIZER = (
        "{drafter} cannot guess ahead for {model}, because it has another tokenizer. Choose another drafter."
    )
    NOT_THIS_MODELS_HEAD = (
        "{drafter} is neither a model nor a next-token head that fits {model}. Choose another drafter."
    )
    MTP_HEAD_LEFT_OUT = (
        "The model was added without its next-token head, which only makes it faster. {reason}"
    )

    NEWER_HISTORY = "{path} was written by a newer Potluck. Update this one."
    VARIABLE_OUT_OF_RANGE = "{variable} is {value}. Set it to a number from 0 to {largest:,.0f}."

    API_NOT_ON_LOOPBACK = (
        "The API is not encrypted, so it listens only on loopback, which {host} is not. "
        "Use 127.0.0.1, or serve your home network after `potluck set api_network on`."
    )
    API_NOT_ENCRYPTED = (
        "The API serves your home network, and its traffic is not encrypted. "
        "Others on that network could read the chats and the key."
    )
    API_PORT_IN_USE = "The API cannot listen on port {port}, which may be in use. Choose another port."
