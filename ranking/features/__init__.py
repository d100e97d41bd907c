"""One group of features a file. `ranking.featuriser` lists them."""
