"""The seven tabs: which analyses each shows, and where Enter leads."""
