"""Labels in and out, in failrank's own table and in other tools' formats."""
