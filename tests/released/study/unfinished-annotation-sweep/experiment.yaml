store: /tmp/study/radiomics.h5
answers: /tmp/study/inputs/outcomes.csv
preset: default
grid:
  method:
  - retrieval
  - svm-rbf
seeds:
- 0
folds: 4
thumbnails: true
