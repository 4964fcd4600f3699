"""`boostcore demo`: train, evaluate and plot a model of scikit-learn's breast cancer dataset."""

from argparse import Namespace

import pyarrow as pa
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from boostcore._training.evaluation import evaluate_predictions
from boostcore.cli.files import check_output_file
from boostcore.cli.messages import print_metrics, print_result
from boostcore.cli.report import save_report
from boostcore.cli.train import train_model
from boostcore.dataset import Dataset


def run_command(arguments: Namespace) -> None:
    """Write `boostcore-demo.model` and `boostcore-demo.png` to the directory `--out`."""
    model_path = arguments.out / "boostcore-demo.model"
    check_output_file(model_path, [])
    cancer = load_breast_cancer()
    print_result("The Wisconsin breast cancer dataset, by W. Wolberg, W. Street and O. Mangasarian")
    labels, feature_names = cancer.target_names[cancer.target], cancer.feature_names.tolist()
    *matrices, y, y_test = train_test_split(cancer.data, labels, stratify=labels, random_state=0)
    X, X_test = (pa.table(list(matrix.T), feature_names) for matrix in matrices)
    dataset = Dataset(X, y)
    dataset.target_name = "diagnosis"
    model = train_model(dataset, "boosting", "classification", {})
    metrics = evaluate_predictions(model.classes, model.predict_proba(X_test), y_test)
    print_metrics(f"{len(y_test)} test rows", metrics)
    model.save(model_path)
    print_result(f"Saved the model to {model_path}")
    save_report(model, X_test, y_test, "Breast cancer", model_path.with_suffix(".png"))
