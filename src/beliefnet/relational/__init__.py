"""First-order conditional influence (FOCIL) programs over linked tables.

`language/` and `facts/` are joined by `grounding/`. A block of tables then goes through `learning/`
and `prediction/`, and a Logistic or Additive block through `additive/`. Only `fitting`, `applied`
and `program` know of both.
"""
