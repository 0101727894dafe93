# What causes the curse? Each arm changes one thing, and the report sets its decline against the plain arm's.
# `plain` and `fixed` hold trials of `paper`: run this in a copy of that sweep, and they are not trained again.
data: multilexnorm
languages: [da, de, en, es, hr, iden, it, nl, sl, sr, tr, trde]
k: [1, 2, 3, 4, 6, 12]
subsets_per_k: 12
repeats: 4
seeds: [0, 1, 2]
arms:
  plain: {}

  # Do the languages' labels conflict?
  tag: {model: {language_tag: true}}

  # Are there too few steps for each language?
  long: {train: {steps_per_language: 2000}}
  tag_long: {model: {language_tag: true}, train: {steps_per_language: 2000}}

  # Is it the recipe? This one warms up, decays, and draws rare words more often.
  recipe:
    train: &recipe {lr: 2.0e-3, warmup: 400, schedule: linear, word_power: 0.5}
  recipe_tag: {model: {language_tag: true}, train: *recipe}

  # Are there too few parameters?
  narrow: {model: {width: 64, feedforward: 256}}
  wide: {model: {width: 256, feedforward: 1024}}
  adapters: {model: {adapter: 16}}

  # Is the fall under a fixed budget just less data for each language?
  fixed: {budget: 20000}
  strict: {budget: 5000}  # eight languages have less than 20,000 tokens; all have 5,000
  alone:                  # each language by itself, on 20,000 / k and on 5,000 / k tokens
    k: [1]
    budget: [20000, 10000, 6666, 5000, 3333, 2500, 1666, 1250, 833, 416]
