"""What networks compute, worked out from the manual in plain Python and NumPy. Nothing here imports netdsl.

The engines share a planner, so their agreement cannot show that a network was lowered wrongly. These can.
"""
