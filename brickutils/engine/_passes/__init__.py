"""What is done to a graph before a back end runs it. `pipeline` has the passes in order.

A pass is a function from outputs to new outputs, most often a rule under `rewriting.rewritten`. It
changes no node, and takes time in proportion to the graph, at any depth.
"""
