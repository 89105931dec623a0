import numpy as np

from lassoflow.datasets.features.evidence import chance_of_roughness


def test_a_rare_class_in_a_thin_tail_is_no_sign_of_codes():
    rng = np.random.default_rng(0)
    numbers = (60 * rng.exponential(size=8000)).round()
    labels = (rng.random(8000) < 1 / (1 + np.exp(7 - numbers / 35))) * 1
    assert chance_of_roughness(numbers, labels) > 0.01
    shuffled = rng.permutation(int(numbers.max()) + 1)[numbers.astype(int)]
    assert chance_of_roughness(shuffled.astype(float), labels) < 1e-4
