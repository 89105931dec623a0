"""The selector in a scikit-learn pipeline, with its size tuned by a grid search."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from lassoflow.solvers import L1FeatureSelector

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

pipeline = Pipeline(
    [
        ("products", PolynomialFeatures(include_bias=False)),  # 30 columns become 495
        ("scale", StandardScaler()),
        ("select", L1FeatureSelector()),
        ("classify", KNeighborsClassifier()),
    ]
)
search = GridSearchCV(pipeline, {"select__max_features": [3, 10]}, scoring="roc_auc", cv=3)
search.fit(X_train, y_train)

print(*search.best_estimator_[:-1].get_feature_names_out(), sep="\n")
print(f"test AUC: {search.score(X_test, y_test):.3f}")
