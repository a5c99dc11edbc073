"""`KNNImputer`: finding each missing cell's donors, combining their values, and handing the table back."""
