"""What stands behind the public `netdsl.Model`: its `state`, and the functions that train, ask, score and save it."""
