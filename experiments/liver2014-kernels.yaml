# The same paper's comparison of SVM kernels, by 10-fold cross-validation on the training cases:
#   gpsim sweep experiments/liver2014-kernels.yaml -o kernels --set store=cases.h5 --set answers=answers.csv
store: ../cases.h5
answers: ../answers.csv
grid:
  method: [svm-linear, svm-quadratic, svm-polynomial, svm-rbf, svm-sigmoid]
  feature_set: [1, 2]
folds: 10
