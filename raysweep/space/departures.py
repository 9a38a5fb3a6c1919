"""Where a space's methods differ from the papers', in words for the manifest and the report."""

from raysweep.space.schema import Notes, Space, Temporal

_PUBLISHED = ("batch_size", "epochs", "learning_rate", "weight_decay", "embedding_size", "hidden_size")


def departures_from_paper_a(space: Space) -> list[str]:
    notes, audit = space.notes, space.audit
    departures = [
        "Log-odds attention is the softmax of abs(β), as paper A's text says; its formula omits the absolute value.",
        f"Documents keep their last {notes.max_tokens:,} tokens, and runs of punctuation are cut to three characters.",
    ]
    if notes.tokens == "clinical":
        departures.append(
            "Short terms with digits, such as pT3, are kept, where paper A masks every word that has one."
        )
    if any(encoder.transformer for encoder in notes.encoders):
        departures.append("Paper A has no transformer. What is audited is the attention that pools one's states.")
    if any("labelwise" in (encoder.attention or notes.attention) for encoder in notes.encoders):
        departures.append("Label-wise attention is audited label by label, where paper A's labels share one attention.")
    if notes.vectors is None and not all(encoder.transformer for encoder in notes.encoders):
        departures.append("Embeddings start at random, where paper A starts from pretrained vectors.")
    if notes.learns_vectors:
        departures.append("Word vectors are learnt from each task's training notes, where paper A's are pretrained.")
    if audit.adversary == "exact":
        departures.append(
            "The adversary is solved for, where paper A searches for it with Adam and finds a weaker one."
        )
    if (notes.regression.penalty, notes.regression.c) != ("l1", [1.0]):
        grid = ", ".join(f"{c:g}" for c in sorted(notes.regression.c))
        departures.append(
            f"The regression has an {notes.regression.penalty.upper()} penalty with C chosen on validation from "
            f"{grid}, where paper A's authors use L1 with C = 1."
        )
    for name in _PUBLISHED:
        published = Notes.model_fields[name].default
        used = {getattr(encoder, name, None) or getattr(notes, name) for encoder in notes.encoders} - {published}
        if used:
            values = " or ".join(f"{value:g}" for value in sorted(used))
            departures.append(
                f"notes.{name} is {values} for some or all encoders, where paper A's authors use {published:g}."
            )
    if notes.search:
        departures.append(f"A search on validation data chooses {', '.join(notes.search.ranges)}, which paper A fixes.")
    if audit.permutations != 100:
        departures.append(f"Attention is shuffled {audit.permutations} times, where paper A shuffles it 100 times.")
    return departures


def departures_from_paper_b(temporal: Temporal) -> list[str]:
    departures = [
        "Paper B names neither its sepsis definition nor its variables, so the cohort and the prior are not its own.",
        "The aware complexity has the minus sign that paper B's equations 10 and 13 lack, and the prior has a floor.",
    ]
    if temporal.loss == "corrected":
        departures.append(
            "λ weighs the observer's complexity alone, and its fit is divided by each dimension's variance. "
            "In paper B's loss, λ weighs the fit too, and the encoder can improve that by shrinking its output."
        )
    if temporal.q == "share":
        departures.append("Q is abs(P) divided by its sum, where paper B's softmax of abs(P) stays almost uniform.")
    if (temporal.learning_rate, temporal.batch_size) != (5e-4, 10):
        departures.append(
            f"Autoencoders train at a learning rate of {temporal.learning_rate:g} in batches of {temporal.batch_size}, "
            "where paper B uses 0.0005 and 10."
        )
    if temporal.recipe == "tuned":
        departures.append(
            "Each dimension starts as a principal component, of its own group where a prior applies, and the learning "
            "rates differ by part and fall to 0. So a high prior mass and own group's share are there before "
            "training, and show nothing learnt. The observer's attention has a weight decay."
        )
    if temporal.cell != "minimal":
        departures.append(f"The encoder's cell is a {temporal.cell.upper()}, where paper B's is a minimalRNN.")
    return departures
