# One L1 path on the features as they are set, and nothing more.
search:
  plain: true
