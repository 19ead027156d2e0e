store: tables.h5
settings: {population: 20, generations: 3}
grid: {decision: [stack, vote], k: [1, 3]}
seeds: [0, 1]
thumbnails: false
