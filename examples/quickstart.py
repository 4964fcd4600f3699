"""Train a classifier with early stopping on scikit-learn's table of handwritten digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from boostcore import GradientBoostingClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = GradientBoostingClassifier().fit(X_train, y_train)

print(f"retained {model.n_estimators_} of {len(model.history_['train_loss'])} rounds")
print(f"test accuracy: {model.score(X_test, y_test):.3f}")
