name: cross_condition
