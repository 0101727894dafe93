"""Runs trials through Ray Tune, one trainer after another. The only importer of Ray.

backlog says what runs next, supervisor what a trial's report means, and experiment plugs both into Tune.
A Transformer's trial (trainable) follows its training in a shared engine (engine_host, engine_pool); any
other trainer runs inside its own trial (trainer_actor). driver puts them together.
"""
