"""PDB and PE."""
