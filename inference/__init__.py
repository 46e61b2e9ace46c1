"""How it is computed: enumerators, samplers, results and diagnostics."""
