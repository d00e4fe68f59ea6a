# Unit tests of sweep/.
