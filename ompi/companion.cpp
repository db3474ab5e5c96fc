// Open MPI looks for a component in a file of its name. The companions' files are empty, and depend on the io
// component's library, where the dynamic loader then finds them.
