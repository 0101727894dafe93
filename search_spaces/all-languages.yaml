# The paper's twelve languages and the five later ones: id, ja, ko, th and vi.
# The download holds only the twelve, so name your copy: raysweep run all-languages --data DIR
languages: [da, de, en, es, hr, id, iden, it, ja, ko, nl, sl, sr, th, tr, trde, vi]
subsets_per_k: 17
repeats: 4
seeds: [0, 1, 2]
arms:
  growing: {}
