"""Text in scripts that have no spaces between words."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.words import word_pattern
from lassoflow.models import TableClassifier, export_model

# The first two words of each tell the label.
SCRIPTS = {
    "khmer": "ឆ្ងាញ់ យឺត ផ្ទះ ឡាន សាលា បាយ ថ្ងៃ ផ្សារ",
    "burmese": "ကောင်း ဆိုး အိမ် ကား ကျောင်း ထမင်း နေ့ ဈေး",
    "lao": "ແຊບ ຊ້າ ເຮືອນ ລົດ ໂຮງຮຽນ ເຂົ້າ ມື້ ຕະຫຼາດ",
    "tibetan": "ཡག་པོ་ སྡུག་ཅག་ ཁང་པ་ མོ་ཊ་ སློབ་གྲྭ་ འབྲས་ ཉི་མ་ ཁྲོམ་",
    "javanese": "ꦲꦥꦶꦏ꧀ ꦲꦺꦭꦺꦏ꧀ ꦲꦺꦴꦩꦃ ꦩꦺꦴꦧꦶꦭ꧀ ꦱꦼꦏꦺꦴꦭꦃ ꦱꦼꦒ ꦢꦶꦤ ꦥꦱꦂ",
    "ethiopic": "ጥሩ፡ መጥፎ፡ ቤት፡ መኪና፡ ትምህርት፡ ሩዝ፡ ቀን፡ ገበያ፡",
    "half-width kana": "ｸﾞｯﾄﾞ ﾀﾞﾒ ﾊｳｽ ｸﾙﾏ ｽｸｰﾙ ﾗｲｽ ｷｮｳ ｲﾁﾊﾞ",
}


def texts(script, n=290):
    words, rng = SCRIPTS[script].split(), np.random.default_rng(0)
    y = rng.integers(2, size=n)
    return ["".join(rng.permutation([words[k], *rng.choice(words[2:], 6)])) for k in y], y


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_telling_word_is_found_with_no_settings_and_the_export_agrees(tmp_path, script):
    cells, y = texts(script)
    X = pd.DataFrame({"c": cells})
    # In more rows, a word that never fails would be left out as a leak.
    model = TableClassifier().fit(X[:190], y[:190]).model_
    assert roc_auc_score(y[190:], model.predict_proba(X[190:])[:, 1]) > 0.99
    export_model(model, "python", tmp_path / "model.py", check=X)


@pytest.mark.parametrize("script", ["khmer", "tibetan"])
def test_the_bytes_of_such_files_are_text(script):
    cells, y = texts(script, 100)
    model = TableClassifier().fit(pd.DataFrame({"c": [cell.encode() for cell in cells]}), y).model_
    assert model.featurizer.input_columns == {"c": "text"}


def words_of(text, **fields):
    family = Ngrams(column="c", unit="words", shortest=1, longest=1, lowercase=False, **fields)
    terms = family.occurrences(Cells(pa.table({"c": [text]})))
    return [word.decode() for word in terms.operands(np.arange(len(terms.keys)))[0].to_pylist()]


def test_a_letter_keeps_its_marks_but_a_released_model_cuts_as_it_did():
    assert words_of("น้ำ ဆိုးကား။ཡག་པོ", word_rules=2) == ["น้", "ำ", "ဆိုး", "ကား", "ཡག", "པོ"]
    assert words_of("น้ำ ဆိုးကား။ཡག་པོ") == ["น", "้", "ำ", "ဆိုးကား။ཡག་པོ"]


@pytest.mark.parametrize("rules", [1, 2])
def test_the_exports_pattern_cuts_every_character_as_the_kernel_does(rules):
    points = [*range(0x21, 0xA0), *range(0xA1, 0x300), *range(0x370, 0x1100)]
    points += [*range(0x1200, 0x2000), *range(0xA000, 0xAB00), *range(0xFE00, 0x10010)]
    shuffled = np.random.default_rng(0).permutation(points * 3)
    text = (
        Ngrams(column="c", unit="words", shortest=1, longest=1, lowercase=False)
        .strings(Cells(pa.table({"c": ["".join(map(chr, [*points, *shuffled]))]})))[0]
        .as_py()
    )
    assert words_of(text, word_rules=rules) == re.findall(word_pattern(rules), text)
