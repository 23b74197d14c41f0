"""One running Potluck. It joins the other packages, and answers the front ends' commands."""
