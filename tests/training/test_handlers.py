from types import SimpleNamespace

import pytest
import torch
from ignite.engine import Engine, Events
from torch import nn

from rcaf_monai.errors import InputError
from rcaf_monai.networks.fusion import MeanFusion
from rcaf_monai.networks.rcaf import RCAF
from rcaf_monai.training.estimators.handlers import EarlyStoppingHandler, WeightAveragingHandler
from rcaf_monai.training.estimators.stage import StageNetwork


def run_epochs(aucs, patience, loss=1.0):
    """Each epoch writes its number into the network. Returns the number left there, and the history."""
    network = StageNetwork(
        RCAF(nn.Identity(), 2, MeanFusion(), width=2), 1, torch.device("cpu"), torch.float32
    )

    def write_epoch_number(engine, _):
        network.model.myfc.bias.data.fill_(engine.state.epoch)
        return {"loss": torch.tensor(loss)}

    state = SimpleNamespace(key_metric_name="auc", metrics={})
    validator = SimpleNamespace(
        data_loader=aucs, state=state, run=lambda e: state.metrics.update(auc=aucs[e - 1])
    )
    (handler := EarlyStoppingHandler(network, validator, patience)).attach(
        engine := Engine(write_epoch_number)
    )
    engine.run([0], max_epochs=6)
    return network.model.myfc.bias.item(), handler.get_history(fold=0, stage=1)


@pytest.mark.parametrize(
    ("aucs", "patience", "best_epoch", "epochs"),
    [
        ([0.6, 0.8, 0.7, 0.7, 0.9, 0.9], 2, 2, 4),
        ([0.6, 0.8, 0.7, 0.7, 0.9, 0.8], 0, 5, 6),
        ([0.8, 0.8, 0.8, 0.8, 0.8, 0.8], 3, 4, 4),
        ([], 2, 6, 6),
    ],
)
def test_the_best_epoch_is_kept_and_stalling_stops_the_stage(aucs, patience, best_epoch, epochs):
    restored_epoch, history = run_epochs(aucs, patience)
    assert (restored_epoch, len(history)) == (best_epoch, epochs)
    assert [record.epoch for record in history if record.is_selected] == [best_epoch]


def test_divergence_raises_an_input_error():
    with pytest.raises(InputError, match="diverged"):
        run_epochs([0.5] * 6, 0, loss=float("nan"))


def test_epochs_end_on_the_weighted_mean_of_the_steps_and_training_goes_on_from_the_last_step():
    network, validated = nn.Linear(1, 1), []
    network.weight.requires_grad_(False).fill_(7)
    network.bias.data.zero_()
    WeightAveragingHandler(network).attach(engine := Engine(lambda *_: network.bias.data.add_(1)))
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: validated.append(network.bias.item()))
    engine.run(range(3), max_epochs=2)
    assert validated == pytest.approx([(1 + 4 + 9) / 6, (1 + 4 + 9 + 16 + 25 + 36) / 21])
    assert (network.bias.item(), network.weight.item()) == (validated[-1], 7)
