"""Finds the few byte 4-grams that tell two folders of files apart, without Prefect."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

from lassoflow.configs import load_config
from lassoflow.flows.pipeline import select
from lassoflow.models import explain, load_model

SIGNATURES = [bytes.fromhex("deadbeef"), bytes.fromhex("cafebabe")]


def write_samples(folder: Path) -> None:
    """Made-up files from a shared pool of words. Most flagged ones also hide a signature."""
    rng = random.Random(0)
    pool = [rng.randbytes(8) for _ in range(500)]
    for label in ["clean", "flagged"]:
        (folder / label).mkdir()
        for number in range(200):
            words = rng.choices(pool, k=40)
            if rng.random() < (0.9 if label == "flagged" else 0.05):
                words.insert(rng.randrange(40), rng.choice(SIGNATURES))
            (folder / label / f"{number}.bin").write_bytes(b"".join(words))


with TemporaryDirectory() as samples:
    write_samples(Path(samples))
    settings = ["features.columns={content: {kind: bytes, bytes: 4}}", "choice.max_nnz=10"]
    result = select(load_config(data=samples, overrides=settings))

selector = load_model(result.model)
print(f"kept {selector.nnz} of {result.data.store.n_features:,}:", *selector.feature_names)

new_file = {"content": [b"some bytes \xca\xfe\xba\xbe and some more"]}
print(f"a new file is {selector.predict(new_file)[0]}")
for feature, amount in explain(selector, new_file)[0]:
    print(f"  {amount:+.1f} from {feature}")
