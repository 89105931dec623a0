from .path import multinomial_path as multinomial_path
