# Unit tests of sweep/search/.
