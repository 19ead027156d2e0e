store: /tmp/study/tables.h5
preset: default
settings:
  population: '20'
  generations: '3'
grid:
  decision:
  - stack
  - vote
  k:
  - '1'
  - '3'
seeds:
- 0
- 1
folds: 1
thumbnails: false
