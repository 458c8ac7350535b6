"""What ``blocks`` lacks on purpose, with what to use instead."""

_NO_BOKEH = "There is no Bokeh server. Plot(document, channels) writes a PNG."
_OF_EXTRAS = "Of blocks.extras there are only the plots."
_COPY_IT = f"{_OF_EXTRAS} Copy this module into your project."
_EXTRAS = {
    "algorithms.*": f"{_OF_EXTRAS} Write the rule as a subclass of StepRule.",
    "bricks.*": _COPY_IT,
    "initialization.*": f"{_OF_EXTRAS} blocks.initialization has Glorot and He.",
    "scripts.*": f"{_OF_EXTRAS} Use the commands brickutils inspect and brickutils diff.",
    "utils.*": _COPY_IT,
    "extensions.aggregation.*": _COPY_IT,
    "extensions.embed_ipython.*": f"{_OF_EXTRAS} Call breakpoint() in an extension.",
    "extensions.embed_shell.*": f"{_OF_EXTRAS} Call breakpoint() in an extension.",
    "extensions.predicates.*": "OnLogRecord is in blocks.extensions.predicates.",
    "extensions.stopping.*": "FinishIfNoImprovementAfter is in blocks.extensions.stopping.",
    "extensions.synchronization.*": "For several processes, use brickutils.distributed.",
    "extensions.timed_finish.*": "Give FinishAfter().add_condition a predicate on the clock.",
    "extensions.plot.PlottingExtension": _NO_BOKEH,
    "extensions.plot.PushThread": _NO_BOKEH,
}
_USE_THE_LOG = "Use TrainingLog, whose rows and status are dictionaries."

LEFT_OUT: dict[str, str] = {
    **{f"blocks.extras.{name}": advice for name, advice in _EXTRAS.items()},
    **{f"blocks_extras.{name}": advice for name, advice in _EXTRAS.items()},
    "blocks.bricks.attention.AttentionTransition": "Use AttentionRecurrent.",
    "blocks.bricks.parallel.Mixer": "Use Distribute.",
    "blocks.bricks.sequence_generators.AttentionTransition": "Use AttentionRecurrent.",
    "blocks.bricks.sequence_generators.FakeAttentionTransition": "Use FakeAttentionRecurrent.",
    "blocks.bricks.sequence_generators.LinearReadout": "Use Readout, which adds one bias.",
    "blocks.datasets.*": "Datasets, schemes and streams are in fuel.",
    "blocks.groundhog.*": "Train with MainLoop.",
    "blocks.log.AbstractTrainingLog": _USE_THE_LOG,
    "blocks.log.AbstractTrainingStatus": _USE_THE_LOG,
    "blocks.log.TrainingLogRow": _USE_THE_LOG,
    "blocks.log.TrainingStatus": _USE_THE_LOG,
    "blocks.model.AbstractModel": "Subclass Model; MainLoop also takes any other object as model.",
    "blocks.pylearn2.*": "Pylearn2 needs the real Theano. Train with MainLoop.",
    "blocks.scripts.plot.*": "Use Plot, or log.to_dataframe().",
    "blocks.serialization.PersistentParameterID": "Use dump, which keeps parameters as arrays.",
    "blocks.serialization.PicklerWithWarning": "Use dump, which names what cannot be pickled.",
    "blocks.serialization.secure_dill_dump": "Use secure_pickle_dump, which takes lambdas too.",
}
