"""Score a NER model by entity inside transformers' Trainer, one batch at a time.

The first run downloads dslim/bert-base-NER, about 430 MB. The sentences are model-labelled.
"""

import os
import tempfile

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # huggingface_hub reads it on import.

from seqeval.metrics import f1_score
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
)

from streamprec import Entities

MODEL_NAME = "dslim/bert-base-NER"
IGNORED_ID = -100
SENTENCES = [
    "Marta/B-PER Kowalczyk/I-PER flew from Warsaw/B-LOC to Buenos/B-LOC Aires/I-LOC on Monday .",
    "The European/B-ORG Central/I-ORG Bank/I-ORG met in Frankfurt/B-LOC .",
    "Nobody came to the meeting .",
    "A Japanese/B-MISC engineer left Siemens/B-ORG for Toyota/B-ORG .",
    "Liverpool/B-ORG beat Porto/B-ORG in the Champions/B-MISC League/I-MISC .",
    "we met priya/B-PER nair/I-PER in new/B-LOC delhi/I-LOC last week",
    "Jordan/B-PER sailed along the Amazon/B-LOC with Paris/B-PER .",
]

tokenizer = AutoTokenizer.from_pretrained(MODEL_NAME)
model = AutoModelForTokenClassification.from_pretrained(MODEL_NAME)
entities = Entities(names=model.config.id2label, ignore=[IGNORED_ID])


def encode_sentence(sentence):
    """Label the first token of each word, and ignore the other tokens."""
    words, _, tags = zip(*(item.partition("/") for item in sentence.split()))
    encoding = tokenizer(list(words), is_split_into_words=True)
    labels = [IGNORED_ID] * len(encoding["input_ids"])
    for index, tag in enumerate(tags):
        labels[encoding.word_to_tokens(index).start] = model.config.label2id[tag or "O"]
    return {**encoding, "labels": labels}


def compute_metrics(prediction, compute_result):
    entities.update_many(prediction.label_ids, prediction.predictions)
    if not compute_result:
        return None
    print(entities.report())
    scores = entities.scores()
    entities.reset()  # For the next evaluation.
    return scores


def compute_seqeval_f1(label_ids, logits):
    y_true, y_pred = (
        [
            [model.config.id2label[tag_id] for tag_id in row[true_row != IGNORED_ID]]
            for row, true_row in zip(rows, label_ids)
        ]
        for rows in (label_ids, logits.argmax(axis=2))
    )
    return f1_score(y_true, y_pred)


dataset = [encode_sentence(sentence) for sentence in SENTENCES]
with tempfile.TemporaryDirectory() as output_directory:
    arguments = TrainingArguments(
        output_directory,
        batch_eval_metrics=True,
        per_device_eval_batch_size=3,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    collator = DataCollatorForTokenClassification(tokenizer)
    trainer = Trainer(model, arguments, collator, compute_metrics=compute_metrics)
    metrics = trainer.evaluate(dataset)

    # As a check, seqeval scores the same model from the logits of the whole dataset.
    arguments.batch_eval_metrics = False
    output = Trainer(model, arguments, collator).predict(dataset)

expected_f1 = compute_seqeval_f1(output.label_ids, output.predictions)
assert abs(metrics["eval_f1"] - expected_f1) < 1e-9
print(f"F1 of {metrics['eval_total']:.0f} sentences: {metrics['eval_f1']:.3f}, as in seqeval")
