"""Where a space's methods differ from the papers', in words for the manifest and the report."""

from raysweep.space.schema import Notes, Space

_PUBLISHED = ("batch_size", "epochs", "learning_rate", "weight_decay", "embedding_size", "hidden_size")


def departures_from_paper_a(space: Space) -> list[str]:
    notes, audit = space.notes, space.audit
    found = [
        "Log-odds attention is the softmax of abs(β), as paper A's text says; its formula omits the absolute value.",
        f"Documents keep their last {notes.max_tokens:,} tokens, and runs of punctuation are cut to three characters.",
    ]
    if notes.vectors is None:
        found.append("Embeddings start at random, where paper A starts from pretrained vectors.")
    if audit.adversary == "exact":
        found.append("The adversary is solved for, where paper A searches for it with Adam and finds a weaker one.")
    if (notes.regression.penalty, notes.regression.c) != ("l1", [1.0]):
        grid = ", ".join(f"{c:g}" for c in sorted(notes.regression.c))
        found.append(
            f"The regression has an {notes.regression.penalty.upper()} penalty with C chosen on validation from "
            f"{grid}, where paper A's authors use L1 with C = 1."
        )
    for name in _PUBLISHED:
        published = Notes.model_fields[name].default
        used = {getattr(encoder, name, None) or getattr(notes, name) for encoder in notes.encoders} - {published}
        if used:
            values = " or ".join(f"{value:g}" for value in sorted(used))
            found.append(
                f"notes.{name} is {values} for some or all encoders, where paper A's authors use {published:g}."
            )
    if audit.permutations != 100:
        found.append(f"Attention is shuffled {audit.permutations} times, where paper A shuffles it 100 times.")
    return found
