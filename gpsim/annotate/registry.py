"""The registry of annotation methods, from which the setting `method` takes its choices.

To add a method, define a `Method` in a module of the package `methods`, and list it here.
"""

# Each is given as module:object and imported when it is used, so that a wrong setting is refused at once.
METHODS = {
    "auto": "blend:AUTO",
    "gp": "evolved:GP",
    "retrieval": "retrieval:ALL_FEATURES",
    "retrieval-select": "retrieval:SELECTED_FEATURES",
    "svm-linear": "svm:LINEAR",
    "svm-rbf": "svm:RBF",
    "svm-quadratic": "svm:QUADRATIC",
    "svm-polynomial": "svm:POLYNOMIAL",
    "svm-sigmoid": "svm:SIGMOID",
}
