"""Fine-tune a small transformer on a table of notes, with plain `transformers` and nothing of raysweep's.

python -m analysis.fine_tune tcga_pathology.csv.gz late_stage stage
raysweep check --model stage/model --data stage/held_out.csv --text text --label late_stage --group patient_id
"""

from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
import torch
from peft import LoraConfig, get_peft_model
from sklearn.model_selection import GroupShuffleSplit
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

_BATCH = 16


def main() -> None:
    parser = ArgumentParser(
        description="Write FOLDER/model, and the patients that it never saw to FOLDER/held_out.csv."
    )
    parser.add_argument("table", type=Path, help="a CSV file with the columns patient_id and text")
    parser.add_argument("label", help="a column of 0 and 1")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--layers", type=int, default=3, help="how many of the base's layers to keep, with no adapter")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--max-length", type=int, default=256)
    parser.add_argument("--lora", type=int, default=0, help="train an adapter of this rank, and save it alone")
    parser.add_argument("--notes", type=int, help="train on this many")
    options = parser.parse_args()

    notes = pd.read_csv(options.table).dropna(subset=options.label)
    splits = GroupShuffleSplit(1, test_size=0.2, random_state=0).split(notes, groups=notes["patient_id"])
    training, held_out = (notes.iloc[rows] for rows in next(splits))

    training = training.sample(options.notes, random_state=0) if options.notes else training

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.base, model_max_length=options.max_length)
    names = {0: f"not {options.label}", 1: options.label}
    changes = {"id2label": names} | ({} if options.lora else {"num_hidden_layers": options.layers})
    model = AutoModelForSequenceClassification.from_pretrained(options.base, **changes).train()
    if options.lora:
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=options.lora, target_modules="all-linear"))
    optimiser, steps = torch.optim.AdamW(model.parameters(), lr=1e-4), options.epochs * -(-len(training) // _BATCH)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
    for epoch in range(options.epochs):
        shuffled, losses = training.sample(frac=1, random_state=epoch), []
        for batch in (shuffled.iloc[start : start + _BATCH] for start in range(0, len(shuffled), _BATCH)):
            inputs = tokenizer(list(batch["text"]), truncation=True, padding=True, return_tensors="pt")
            loss = model(**inputs, labels=torch.tensor(batch[options.label].to_numpy(int))).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            losses.append(loss.item())
        print(f"Epoch {epoch + 1}: loss {sum(losses) / len(losses):.3f}", flush=True)

    model.save_pretrained(options.folder / "model")
    tokenizer.save_pretrained(options.folder / "model")
    held_out.to_csv(options.folder / "held_out.csv", index=False)


if __name__ == "__main__":
    main()
