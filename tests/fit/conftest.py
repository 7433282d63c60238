import jax

# All but the first stand in for cards, in the tests that ask for some.
jax.config.update("jax_num_cpu_devices", 3)
