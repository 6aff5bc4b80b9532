# Written by `opreg stubs`. Run it again rather than edit this file.
# isort: skip_file
"""References for fused activations, which TT-NN's tests import from here."""

from opreg.ttnn.operations.activations import get_golden_function_for_activation as get_golden_function_for_activation
