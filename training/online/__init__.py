"""An online model between updates: its learner, its folder and its ledger of files."""
