import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from raysweep.data.text.vectors import VectorFile
from raysweep.errors import InputError

WORDS = ["Heart", "HEART", "Lung", "lung", "café", "other"]
VALUES = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)


def save(path, **options):
    vectors = KeyedVectors(5)
    vectors.add_vectors(WORDS, VALUES)
    vectors.save_word2vec_format(str(path), **options)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("v.bin", {"binary": True}),
        ("v.bin.gz", {"binary": True}),
        ("v.vec", {}),
        ("glove.txt", {"write_header": False}),
    ],
)
def test_an_exact_entry_beats_the_first_in_another_case(tmp_path, name, options):
    found = VectorFile(save(tmp_path / name, **options)).look_up(["lung", "missing", "heart", "café"])
    np.testing.assert_allclose(found, [VALUES[3], [np.nan] * 5, VALUES[0], VALUES[4]], rtol=1e-6)


def test_fasttext_binary(tmp_path):
    model = FastText([WORDS], vector_size=4, min_count=1, bucket=10, epochs=1, workers=1)
    save_facebook_model(model, str(tmp_path / "v.bin"))
    np.testing.assert_allclose(VectorFile(tmp_path / "v.bin").look_up(["lung"])[0], model.wv["lung"], atol=1e-6)


def test_damaged_files_name_the_place(tmp_path):
    path = save(tmp_path / "v.bin", binary=True)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"v\.bin, entry 6 of 6: the file is cut off"):
        VectorFile(path).look_up(["lung"])
    (tmp_path / "v.txt").write_text("a 1 2\nb 1\n")
    with pytest.raises(InputError, match=r"v\.txt, line 2: expected a word and 2 finite"):
        VectorFile(tmp_path / "v.txt").look_up(["b"])
