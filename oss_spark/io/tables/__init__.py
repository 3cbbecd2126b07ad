"""Write to a catalog's table or to a database, by the commit that each has of its own."""
