"""The browser app. Importing this package alone does not import Streamlit."""
