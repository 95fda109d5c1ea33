"""One fit, from the rows to the chosen models. `pipeline` lists the stages."""
