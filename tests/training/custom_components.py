"""An encoder and an estimator that the package does not know, for an overlay to name."""

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

from rcaf_monai.training.estimators.base import FittedFold


class SmallConvEncoder(nn.Module):
    feature_count = 12

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 5, stride=4), nn.ReLU())
        self.body = nn.Sequential(nn.Conv2d(8, self.feature_count, 3, stride=2), nn.ReLU())

    def build_frozen_layers(self):
        return self.stem

    def build_trainable_layers(self):
        return self.body


class LogisticEstimator:
    def __init__(self, build_model):
        self.build_model = build_model

    def fit(self, split, features, checkpoint_directory, seed):
        scaler = StandardScaler()
        inputs = scaler.fit_transform(features.compute_exam_means(split.training).double())
        regression = LogisticRegression().fit(inputs, [exam.label for exam in split.training])
        weight = torch.tensor(regression.coef_ / scaler.scale_)
        bias = torch.tensor(regression.intercept_) - weight @ torch.tensor(scaler.mean_)
        model = self.build_model()
        model.myfc.load_state_dict({"weight": weight, "bias": bias})
        return FittedFold(model)

    def describe_method(self):
        return "Each fold model is a logistic regression."
