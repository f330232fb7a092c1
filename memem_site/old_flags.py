"""The original memem's flags, as our commands."""

from memories.errors import MememError

# Each {} takes one of the flag's arguments. A last {} takes all that are left.
FLAGS = {
    "--status": "status",
    "--doctor": "doctor",
    "--events": "events",
    "--recall": "recall {}",
    "--recall-smart": "brief {}",
    "--assemble-context": "brief {} --project={}",
    "--mine-session": "mine {}",
    "--mine-all": "mine --history",
    "--rebuild-index": "sync --rebuild",
    "--rebuild-playbooks": "sync --rebuild",
    "--rebuild-search-index": "sync --rebuild",
    "--miner-start": "mine --resume",
    "--miner-stop": "mine --pause",
    "--miner-status": "status",
}


def translate(words: list[str]) -> list[str]:
    if not words or not words[0].startswith("--") or words[0] in ("--help", "--version"):
        return words
    if words[0] not in FLAGS:
        raise MememError(f"{words[0]} has no counterpart here; `memem help` lists the commands")
    template = FLAGS[words[0]].split()
    options = [word for word in words[1:] if word.startswith("--")]
    values = [word for word in words[1:] if word not in options]
    slots = [part for part in template if "{}" in part]
    values[len(slots) - 1 :] = filter(None, [" ".join(values[len(slots) - 1 :])])
    if slots and not values:
        raise MememError(f"{words[0]} needs an argument")
    filled = [slot.format(value) for slot, value in zip(slots, values, strict=False)]
    return [*(part for part in template if part not in slots), *filled, *options]
