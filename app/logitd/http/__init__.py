"""What every route shares: access rules, bodies, errors, paging and the docs."""
