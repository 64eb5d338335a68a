"""Small tools that know nothing about ResNets: errors, files, tables, hardware and images."""
