"""Messages about the graphics card."""

from app.messages.message import Code


class GpuCode(Code):
    WRONG_MODE = "POTLUCK_GPU is {text!r}. Unset it, or set it to auto, off or force."
    MODE_IGNORED = "The running node has POTLUCK_GPU={mode}, so the value given now is not honoured."
    OFF = "The graphics card is not used, since POTLUCK_GPU is off."
    NONE = "No graphics card with a Vulkan driver was found, so the CPU does all the work."
    UNTESTED = "The graphics card has not been tested yet. `potluck doctor` does that, and so does the app."
    TESTING = "Testing whether the graphics card gives the same results as the CPU. That is done once."
    READY = "{name} gives the same results as the CPU, and has {size} for models."
    SOFTWARE = "{name} is a program that imitates a graphics card, so it is not used."
    LACKS = "{name} is not used, since its driver lacks {feature}."
    SLOWER = "{name} is not used, since it measured slower than the CPU."
    NOT_FOR_MODEL = "{name} is not used for this model, which is faster on the CPU or has no room on it."
    WRONG = "{name} has given wrong results, so it is not used until its driver changes."
    CRASHED = "The driver of {name} has crashed or hung, so it is not used until it changes."
    LISTING_CRASHED = "A Vulkan driver crashed as it started. `potluck doctor` tries it again."
    TEST_UNFINISHED = (
        "{name} is not used, since Potluck or the PC stopped during its test. `potluck doctor` repeats it."
    )
    LOST = "{name} stopped working, so it is not used until Potluck starts again."
    SHORT_OF_MEMORY = "{name} is short of memory, so Potluck leaves it to other programs for some minutes."
    REPLY_REPEATED = "A graphics card gave a wrong result, so the reply is being computed again."
    CPU_TOOK_OVER = "The CPU has taken over its work."
    EXPERIMENTAL = (
        "So far Potluck's graphics code has run only on Mesa's software device, never on a real card."
        " It tests each card before using it."
    )
