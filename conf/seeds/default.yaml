# Ten members, from starts within a factor of ten.
{}
