"""Each classic model, trained by one engine, gives the same outputs in the other."""

import numpy as np
import pytest

import netdsl
from netdsl.files import shipped

SPECS = "perceptron adaline banana orange pineapple oja colours penguin_map lvq counterpropagation rbf hopfield bam"


@pytest.mark.parametrize("name", [*SPECS.split(), "boltzmann", "rbm", "neocognitron"])
def test_saved_model_gives_the_same_outputs_on_the_other_engine(name, tmp_path):
    model = netdsl.load(shipped("specs") / f"{name}.net")
    model.fit()
    model.save(tmp_path / "model.safetensors")
    examples = model.state.parts["train"]
    # Stochastic units count their draws from the moment of loading, so both copies start level.
    native, reference = (netdsl.load(tmp_path / "model.safetensors", engine=each) for each in ("native", "numpy"))
    outputs = reference.state.machine.predict(examples)
    np.testing.assert_array_equal(reference.parameters, model.parameters)
    np.testing.assert_allclose(
        outputs, (native if model.state.machine.is_random else model).state.machine.predict(examples), atol=1e-4
    )
