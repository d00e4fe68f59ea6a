"""Cross-validation as a trial. Each fold is an epoch, so ASHA stops a poor one after a fold."""

import os

import hpsweep
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

IMAGES, LABELS = load_digits(return_X_y=True)


def train(trial: hpsweep.Trial) -> None:
    splitter = StratifiedKFold(trial.max_epochs, shuffle=True, random_state=0)
    folds = list(splitter.split(IMAGES, LABELS))
    # With a state to save, even an empty one, a resume goes on at the next fold.
    for fold in trial.epochs(state={}):
        training, held_out = folds[fold - 1]
        model = BaggingClassifier(
            SVC(gamma=trial.params["gamma"]),
            n_estimators=trial.params["models"],
            max_samples=0.3,
            n_jobs=int(os.environ.get("OMP_NUM_THREADS", "1")),  # joblib gets the rank's cores.
        )
        model.fit(IMAGES[training], LABELS[training])
        trial.report(accuracy=model.score(IMAGES[held_out], LABELS[held_out]))
