"""Plot the decision surfaces of a tree, a forest and AdaBoost on a smiling face.

Usage: python examples/decision_surfaces.py [OUTPUT.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from boostcore import AdaBoostClassifier, DecisionTreeClassifier, RandomForestClassifier, plot


def make_face_data(n_points: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return random points and their labels, 2% of which are flipped."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_points, 2))
    x, y = X.T
    radius = np.hypot(x, y)
    eyes = np.hypot(abs(x) - 0.35, y - 0.3) < 0.17
    mouth = (abs(radius - 0.52) < 0.1) & (y < -0.15)
    is_skin = ((radius < 0.9) & ~eyes & ~mouth) ^ (rng.random(n_points) < 0.02)
    return X, np.where(is_skin, "skin", "other")


X, y = make_face_data(2000, seed=0)
models = {
    "One tree": DecisionTreeClassifier(),
    "A forest": RandomForestClassifier(100),
    "AdaBoost": AdaBoostClassifier(DecisionTreeClassifier(max_depth=6), n_estimators=100),
}
figure = Figure((15, 5.2), layout="constrained")
for ax, (name, model) in zip(figure.subplots(1, 3), models.items(), strict=True):
    accuracy = model.fit(X, y).score(*make_face_data(10_000, seed=1))
    title = f"{name}: test accuracy {accuracy:.3f}"
    plot.decision_surface(model, X, y, ax=ax).set_title(title)
    print(title)
figure.savefig(sys.argv[1] if sys.argv[1:] else "decision_surfaces.png")
